"""Keep names from data as plain text in LaTeX and in spreadsheets."""

import re
import unicodedata

_MATH = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∝": "propto", "∞": "infty"}
_MATH |= {"±": "pm", "×": "times", "·": "cdot", "√": "surd", "→": "rightarrow", "µ": "mu"}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_MATH |= dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True))
_COMMANDS = {"\\": "textbackslash", "^": "textasciicircum", "~": "textasciitilde"}
_COMMANDS |= {"<": "textless", ">": "textgreater", "|": "textbar", "…": "ldots", "£": "pounds"}
_COMMANDS |= {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
_COMMANDS |= {"ı": "i", "€": "texteuro", "°": "textdegree", "–": "textendash", "—": "textemdash"}

# Only what plain pdflatex sets with no package loaded.
_LATEX = {character: "\\" + character for character in "&%$#_{}"}
_LATEX |= {character: f"\\{command}{{}}" for character, command in _COMMANDS.items()}
_LATEX |= {character: f"\\ensuremath{{\\{name}}}" for character, name in _MATH.items()}
_LATEX |= {character: f"\\ensuremath{{^{n}}}" for n, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
_LATEX |= {character: f"\\ensuremath{{_{n}}}" for n, character in enumerate("₀₁₂₃₄₅₆₇₈₉")}
_LATEX |= {"−": r"\ensuremath{-}", "′": r"\ensuremath{'}", "½": "1/2", '"': r"\texttt{\char34}"}
_LATEX |= {"`": "{}`", "‘": "{}`", "’": "'", "“": "``", "”": "''"}
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvdc", strict=True))
_NUMBER = re.compile(r"[-+]?(\d{1,3}(,\d{3})+|\d+)(\.\d*)?(e[-+]?\d+)?", re.ASCII)


def escape_latex(text: str) -> str:
    r"""LaTeX that prints `text`, wherever it stands in a table.

    Examples
    --------
    >>> print(escape_latex("x_1 < 50%"))
    x\_1 \textless{} 50\%
    """
    escaped = "".join(map(_latex_character, unicodedata.normalize("NFC", text)))
    escaped = re.sub("-(?=-)", "-{}", escaped)  # or two hyphens become a dash
    # After \\ or \midrule, [ and * would be read as that command's options.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped


def csv_field(text: str) -> str:
    """A field that a spreadsheet shows as it is, and never runs as a formula."""
    if _NUMBER.fullmatch(text):
        return text.replace(",", "")
    if unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if text else ""


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and all(mark in _ACCENTS for mark in marks):
        for mark in marks:
            letter = f"\\{_ACCENTS[mark]}{{{letter}}}"
        return letter
    # XeLaTeX and LuaLaTeX set any script; pdflatex would stop, so it shows the code point.
    return f"\\ifdefined\\Umathchar {character}\\else(U+{ord(character):04X})\\fi{{}}"
