"""Put the library's messages in the command's terms."""

import re

from compound_survival.cli.options import Options, flag

_SAME = (
    "failure_value entry_type weight_type time_unit reference_age in_service after_failure max_age"
)
# These are plain words too, so they stand for an option only where one is named or asked for.
_WORDS = "unit entry weights strata formula exposure failures end family method alpha shape horizon"
_QUOTED = r"(?<!\w)'(?:[^'\\]|\\.)*'(?!\w)"


def translate(message: str, options: Options) -> str:
    """A message with options for arguments."""
    names = {name: flag(name) for name in f"{_SAME} {_WORDS}".split()} | {
        "durations": flag(options.layout),
        "ages": flag(options.layout),
        "event_observed": "--event",
        "events": "--failures",
        "horizons": "--horizon",
    }

    def reworded(match: re.Match[str]) -> str:
        word, value = match["word"], match["value"]
        if word is None:
            return match[0]
        rest = message[match.end() :]
        if word in names and value is not None:
            return (names[word] + " " + value.strip('"')).rstrip()
        asked = match.start() == 0 or message.endswith((" give ", " unit as "), 0, match.start())
        is_option = word in names and (asked or "_" in word or rest.startswith(" ('"))
        return names[word] if is_option else match[0]

    pattern = rf"""{_QUOTED}|(?<![\w-])(?P<word>[a-z_]+)(=(?P<value>"[^"]*"|{_QUOTED}|))?"""
    return re.sub(pattern, reworded, message)
