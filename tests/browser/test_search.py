import pytest

from tests.browser.editor import expect
from tests.host.workflows import TEMPLATES

pytestmark = pytest.mark.host

CORE = ["Load Causal Backbone", "Recap Sink Reinforce", "Novelty Bank", "Autoregressive Sampler", "Bank Visualizer"]


def test_a_search_for_recap_finds_every_node_and_the_main_five_first(editor):
    names = {node["display_name"] for kind, node in editor.server.get("/object_info").items() if "Recap" in kind}
    editor.open_blank("Search")
    editor.do("command", "Workspace.SearchBox.Toggle")  # a double click is two clicks on a busy machine
    box = editor.page.get_by_role("combobox").last
    box.fill("recap")
    found = editor.page.get_by_role("option").filter(has_text="RECAP")
    try:
        for place, name in enumerate(CORE):
            expect(found.nth(place)).to_contain_text(name)
        listed = ""
        for _ in names:  # the list holds only the rows in sight
            listed += "".join(found.all_text_contents())
            editor.page.keyboard.press("ArrowDown")
        assert len(names) > len(CORE) and not [name for name in names if name not in listed]
    finally:
        box.fill("")  # or frontend 1.37 logs an error as it closes
        editor.page.keyboard.press("Escape")


def test_the_menu_and_the_templates_begin_with_what_a_newcomer_needs(editor):
    ours = [node for kind, node in editor.server.get("/object_info").items() if "Recap" in kind]
    first = min(node["category"] for node in ours)
    assert {node["display_name"] for node in ours if node["category"] == first} == set(CORE)
    templates = editor.page.evaluate("app.api.getWorkflowTemplates()")["recap-forcing"]
    assert templates[:2] == ["Demo without downloads", "A minute from text"] and sorted(templates) == TEMPLATES
