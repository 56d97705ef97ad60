"""The error for input that cannot be used."""

from collections.abc import Mapping
from string import Template


class Refusal(ValueError):
    """Input that cannot be used, or a question that the fit cannot answer.

    Any other exception is a bug, so code that goes on after an error catches only this one.

    Parameters
    ----------
    problem
        What is wrong. After an `argument`, it is the rest of that sentence. It may quote users'
        text, which is never interpreted.
    remedy
        What to do about it. It names an argument as ``$name``, and never quotes users' text.
    argument
        The argument at fault, if there is one.

    Examples
    --------
    >>> str(Refusal("holds 1, 2", "say which is a failure with $failure_value", argument="events"))
    'events holds 1, 2; say which is a failure with failure_value.'
    """

    def __init__(self, problem: str, remedy: str = "", argument: str | None = None) -> None:
        super().__init__(problem, remedy, argument)
        self.problem, self.remedy, self.argument = problem, remedy, argument

    def worded(self, names: Mapping[str, str]) -> str:
        """The message, with other names for some arguments, such as a command's options."""
        template = Template(self.remedy)
        remedy = template.safe_substitute({k: names.get(k, k) for k in template.get_identifiers()})
        subject = "" if self.argument is None else names.get(self.argument, self.argument) + " "
        return f"{subject}{self.problem}{'; ' if remedy else ''}{remedy}."

    def about(self, subject: str) -> "Refusal":
        """The same refusal, after a sentence that says what it was met in."""
        return Refusal(" ".join(filter(None, [subject, self.argument, self.problem])), self.remedy)

    def __str__(self) -> str:
        return self.worded({})
