"""What the manual tells its reader to type."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]


def commands(page, language=r"\w*"):
    """The arguments of each `nowcast` or `./run` line in the page's code blocks."""
    code = "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
    lines = re.findall(r"^(?:\$ )?(?:nowcast|\./run) ([^&\n]*)", code.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]
