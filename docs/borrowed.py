"""Show the fitter on the API page as it is at run time, with the signatures that it borrows."""

import inspect

import griffe

from compound_survival import CompoundFitter


class Borrowed(griffe.Extension):
    """Replace the members that the source only lists."""

    def on_class_members(self, *, cls, **_):
        """Read each public member from the class itself."""
        if cls.name != CompoundFitter.__name__:
            return
        for name, member in vars(CompoundFitter).items():
            if not name.startswith("_"):
                cls.set_member(name, _described(name, member, cls.docstring))


def _described(name, member, like):
    text = griffe.Docstring(member.__doc__, parser=like.parser, parser_options=like.parser_options)
    if isinstance(member, property):
        return griffe.Attribute(name, docstring=text)
    parameters = [
        griffe.Parameter(
            p.name,
            kind=griffe.ParameterKind[p.kind.name.lower()],
            annotation=None if p.annotation is p.empty else inspect.formatannotation(p.annotation),
            default=None if p.default is p.empty else repr(p.default),
        )
        for p in inspect.signature(member).parameters.values()
    ]
    return griffe.Function(name, parameters=griffe.Parameters(*parameters), docstring=text)
