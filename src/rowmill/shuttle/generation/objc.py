"""The Objective-C shuttle. It keeps to what gcc understands, and compiles with or without ARC."""

import re
from string import ascii_uppercase

from rowmill.shuttle.generation.naming import class_name, event_methods, field_names
from rowmill.shuttle.generation.templating import fill
from rowmill.shuttle.model import Event, LogField, LogSchema

# With those of C++, since Objective-C++ may import the header.
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq _cmd in self super
"""
_MACROS = """
    DEBUG EOF FALSE I INFINITY NAN NO NULL Nil TRUE YES complex d_fileno errno h_addr h_errno i386
    instancetype linux math_errhandling nil noreturn s6_addr sa_handler sa_sigaction si_addr si_arch si_band
    si_fd si_int si_lower si_overrun si_pid si_pkey si_ptr si_status si_stime si_syscall si_timerid si_uid
    si_upper si_utime si_value st_atime st_birthtime st_ctime st_mtime stderr stdin stdout unix uuid_t
"""
# Only methods that take one argument can clash with a setter: `hash:` is not `hash`.
_METHODS = """
    awakeAfterUsingCoder compare conformsTo conformsToProtocol descriptionWithLocale
    dictionaryWithValuesForKeys didChangeValueForKey doesContain doesNotRecognize doesNotRecognizeSelector
    encodeWithCoder error forwardInvocation forwardingTargetForSelector initWithCoder isEqual isEqualTo
    isGreaterThan isKindOf isKindOfClass isLessThan isLike isMemberOf isMemberOfClass isNotEqualTo methodFor
    methodForSelector methodSignatureForSelector notImplemented perform performSelector read
    replacementObjectForCoder respondsTo respondsToSelector setNilValueForKey setObservationInfo
    setValuesForKeysWithDictionary shouldNotImplement subclassResponsibility valueForKey valueForKeyPath
    valueForUndefinedKey willChangeValueForKey write characterAtIndex objectForKey getEscapedValue
    headerToString setBodyByJSonString toHBString toNSDictionary
"""
_USED = "NSArray NSDictionary NSNumber NSObject NSString _nonFinite _unknown _values isa"
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS} {_METHODS} {_USED}".split())
_BARRED_STARTS = ("SHUTTLE_", *(f"_{letter}" for letter in ascii_uppercase))
# ARC takes a method with such a name to return an object that the caller owns.
_FAMILY = re.compile(r"_*(alloc|copy|init|mutableCopy|new)(?![a-z])")


def files(schema: LogSchema) -> dict[str, str]:
    name = class_name(schema, ascii_only=True)
    names, methods, fields = setters(schema), event_methods(schema), schema.fields

    def signature(event: Event, generic: bool = True) -> str:
        parts = [f"{names[key]}:({_type(fields[key], generic)}){names[key]}" for key in event.body]
        return methods[event.key] + ("_with_" + "\n        ".join(parts) if parts else "")

    return {
        f"{name}.{ending}": fill(
            f"objc.{ending}.jinja",
            schema,
            {"literal": _literal, "comment": _comment, "type": _type, "type_code": _type_code},
            class_name=name,
            names=names,
            signature=signature,
            in_family=_FAMILY.match,
            macro_like=[word for word in names.values() if word[0] in ascii_uppercase],
        )
        for ending in "hm"
    }


def setters(schema: LogSchema) -> dict[str, str]:
    return field_names(
        schema, _RESERVED | {class_name(schema, ascii_only=True)}, barred_starts=_BARRED_STARTS
    )


def _type(field: LogField, generic: bool = True) -> str:
    item = "id" if field.shape == "json" else "NSString *" if field.scalar == "string" else "NSNumber *"
    if field.shape == "scalar":
        return item
    collection, items = (
        ("NSArray", item) if field.shape == "list" else ("NSDictionary", f"NSString *, {item}")
    )
    return f"{collection} SHUTTLE_OF({items}) *" if generic else f"{collection} *"


def _type_code(field: LogField) -> str:
    if field.shape == "json":
        return "TypeMap | TypeAny"
    return " | ".join(f"Type{part.title()}" for part in (field.shape, field.scalar) if part != "scalar")


def _literal(value: str | float | None) -> str:
    if value is None:
        return "nil"
    if isinstance(value, float):
        return f"[NSNumber numberWithDouble:{value!r}]"
    if isinstance(value, int):
        return f"[NSNumber numberWithLongLong:{'LLONG_MIN' if value == -(2**63) else value}]"
    text = re.sub(r'["\\]|(?<=\?)\?', r"\\\g<0>", value)  # `??` begins a trigraph
    return (
        '@"'
        + "".join(c if c.isprintable() else "".join(f"\\{b:03o}" for b in c.encode()) for c in text)
        + '"'
    )


def _comment(line: str) -> str:
    """Doxygen's commands are escaped; the marks of comments, and trigraphs, are parted by a space."""
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?/)", r"\g<0> ", re.sub(r"[\\@]", r"\\\g<0>", line))
