"""Keep a spreadsheet from running text as a formula, in a way that can be undone."""

import re

# Text that already starts with quotes before such a sign is guarded too, so one can be taken off.
FORMULA = r"^(?='*(?:\s*[=+\-@]|[\t\r]))"


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell) else cell
