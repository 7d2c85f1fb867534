"""Commands for the user to paste, quoted for their system's shell."""

import os
import re
import shlex

IS_WINDOWS = os.name == "nt"


def command_line(*words: object) -> str:
    return " ".join(map(quoted, words))


def quoted(word: object) -> str:
    if not IS_WINDOWS:
        return shlex.quote(str(word))
    # cmd knows only double quotes, which no name there can hold. A backslash would escape the last.
    text = str(word)
    if re.fullmatch(r"[\w.:\\/-]+", text):
        return text
    return '"' + re.sub(r"(\\+)$", r"\1\1", text) + '"'
