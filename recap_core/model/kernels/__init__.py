"""Small operators, each a plain torch function with a Triton twin. Only a twin's own module imports Triton."""
