"""`netrun fmt`."""

import random
import re
import subprocess

import pytest

from command import BINARY, EXAMPLES, ROOT

UNTIDY = '''

  # A comment at the top.
dim   n in 1 .. 8@tune( 2,4 )
input x:f32 [ n,6 ]# trailing
const longer_name=-1   #  and # another



layer f( x:[ n,*rest ],k=- 2 )
{

      y=x [ : ,: : -1 ]*k**-1
   if k>0{ y+=1;y=~y }else{
 # inside
y=y|>relu
|>reshape([n,
-1])
# last in the block

}
return y[a+1:b,:n-1],[ * rest,not(k),w.if [0] ]
}
plugin p(x:T[n])->y:T[n]
     @version("1")
{
cuda(grid=[n]) """
      text  # stays ,as it is
 """
}
output y=f(
x ,   # why
k=3
)
+"é#"'''

TIDY = '''\
# A comment at the top.
dim n in 1..8 @tune(2, 4)
input x: f32[n, 6]      # trailing
const longer_name = -1  #  and # another

layer f(x: [n, *rest], k = -2)
{
  y = x[:, ::-1] * k ** -1
  if k > 0 { y += 1; y = ~y } else {
    # inside
    y = y |> relu
          |> reshape([n,
                      -1])
    # last in the block
  }
  return y[a + 1 : b, :n - 1], [*rest, not (k), w.if[0]]
}
plugin p(x: T[n]) -> y: T[n]
  @version("1")
{
  cuda(grid = [n]) """
      text  # stays ,as it is
 """
}
output y = f(
  x,  # why
  k = 3
)
  + "é#"
'''

PIECES = re.compile(r'""".*?"""|"(?:[^"\\\n]|\\.)*"|#[^\n]*|\s+|.', re.S)
SCRIPTS = sorted([*EXAMPLES.rglob("*.net"), *ROOT.glob("frontend/library/*.net")])


def test_the_style(netrun):
    path = netrun.script(UNTIDY)
    assert netrun("fmt", "--check", path.name, status=1).stdout == "Would reformat script.net\n"
    assert path.read_text("utf-8") == UNTIDY
    assert netrun("fmt", path.name).stdout == "Reformatted script.net\n"
    assert path.read_text("utf-8") == TIDY
    assert netrun("fmt", "--check", ".").stdout == ""


@pytest.mark.parametrize(
    ("given", "expected"),
    [(b"\xef\xbb\xbfx=1 # a \r\n\ty=2\r\n", b"x = 1  # a\ny = 2\n"), (b"", b""), (b" # only", b"# only\n")],
)
def test_standard_input(given, expected):
    assert (
        subprocess.run([BINARY, "fmt", "-"], input=given, capture_output=True, check=True).stdout == expected
    )


def test_a_syntax_error_spares_its_file_and_no_other(netrun):
    broken, sound = netrun.script("x  = (1 +\n", "a.net"), netrun.script("x  = 1\n", "b.net")
    assert "a.net:1:6: error:" in netrun("fmt", ".", status=1).stderr
    assert (broken.read_text(), sound.read_text()) == ("x  = (1 +\n", "x = 1\n")


def ink(text):
    """All but the spaces outside strings and comments."""
    return [piece.rstrip() for piece in PIECES.findall(text) if not piece.isspace()]


def scramble(text, rng):
    def respace(match):
        piece = match[0]
        if piece in (",", "(", "[", ")", "]"):
            return piece + " " * rng.randrange(3)
        if not piece.isspace():
            return piece
        return "\n" * piece.count("\n") + " " * rng.randrange(1, 6)

    return PIECES.sub(respace, text)


def test_every_script_keeps_its_text_and_has_one_form(netrun, seed):
    rng = random.Random(seed)
    originals = [path.read_text("utf-8") for path in SCRIPTS]
    plain = [netrun.script(text, f"{i}.net") for i, text in enumerate(originals)]
    scrambled = [netrun.script(scramble(text, rng), f"{i}s.net") for i, text in enumerate(originals)]
    netrun("fmt", ".")
    netrun("fmt", "--check", ".")
    for original, first, second in zip(originals, plain, scrambled, strict=True):
        assert ink(first.read_text("utf-8")) == ink(original)
        assert second.read_text("utf-8") == first.read_text("utf-8")
