"""What a job asks for, as frozen values without tensors. Making one checks it, before anything is loaded."""
