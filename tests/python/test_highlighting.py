"""The TextMate grammar, run by the highlighter of the editor babi."""

import re
import shutil

import pytest
from babi.highlight import Grammars, highlight_line

from command import ROOT


@pytest.fixture
def scopes(tmp_path):
    """Gives each piece of a text with its innermost scope."""
    shutil.copy(ROOT / "editors/vscode/net.tmLanguage.json", tmp_path / "source.net.json")
    compiler = Grammars(str(tmp_path)).compiler_for_scope("source.net")

    def highlight(text):
        state, pieces = compiler.root_state, []
        for number, line in enumerate(text.splitlines(keepends=True)):
            state, regions = highlight_line(compiler, state, line, first_line=number == 0)
            pieces += [(line[region.start : region.end].strip(), region.scope[-1]) for region in regions]
        return {text: scope.removesuffix(".net") for text, scope in pieces if scope != "source.net"}

    return highlight


def test_scopes(scopes):
    found = scopes('dim n in 1..256 @tune(8)\nlayer F(x: f16) = x |> relu |> Conv("a#", 1e-5)  # "why"\n')
    assert found.items() >= {
        ("dim", "storage.type"),
        ("256", "constant.numeric"),
        ("@tune", "entity.other.attribute-name"),
        ("F", "entity.name.function"),
        ("f16", "support.type"),
        ("relu", "entity.name.function.call"),
        ("a#", "string.quoted.double"),
        ("1e-5", "constant.numeric"),
        ('# "why"', "comment.line.number-sign"),
    }
    assert scopes('x = """\n  if # 1\n"""\n')["if # 1"] == "string.quoted.triple"


def test_declaration_words_are_names_elsewhere(scopes):
    found = scopes("weights = w.encoder.layer[0].output + conv1\n")
    assert not found.keys() & {"weights", "1"}
    assert found["layer"] == found["output"] == "variable.other.property"


def test_every_keyword_of_the_language_is_known(scopes):
    [rule] = re.findall(r"^keyword\n(.*?);", (ROOT / "grammar/Net.g4").read_text(), re.M | re.S)
    words = set(re.findall(r"'(\w+)'", rule))
    assert "while" in words
    assert scopes(" ".join(words) + "\n").keys() == words
