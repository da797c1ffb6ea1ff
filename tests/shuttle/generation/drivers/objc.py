import math

from rowmill.shuttle.generation.naming import class_name, event_methods
from rowmill.shuttle.generation.objc import setters
from tests.shuttle.generation.edges import Set, SetBodyOf
from tests.shuttle.generation.harness import output, tool

# GNUstep makes no string of a lone surrogate, which Apple's Foundation does, so Units stands in.
SUPPORT = r"""
@interface Units : NSString { @public const unichar *units; NSUInteger count; }
@end
@implementation Units
- (NSUInteger)length { return count; }
- (unichar)characterAtIndex:(NSUInteger)i { return units[i]; }
- (id)copyWithZone:(NSZone *)zone { return [self retain]; }
@end

NSString *text(NSUInteger count, const unichar *units) {
    Units *string = (Units *)NSAllocateObject([Units class], 0, NULL);
    string->units = units;
    string->count = count;
    return string;
}

void print(NSString *line) {
    NSData *bytes = [line dataUsingEncoding:NSUTF8StringEncoding];
    fwrite([bytes bytes], 1, [bytes length], stdout);
    puts("");
}
"""


def literal(value, null="nil"):
    if isinstance(value, list):
        items = "".join(f"{literal(item, '[NSNull null]')}, " for item in value)
        return f"[NSMutableArray arrayWithObjects:{items}nil]" if value else "[NSMutableArray array]"
    if isinstance(value, dict):
        pairs = "".join(f"{literal(item, '[NSNull null]')}, {literal(key)}, " for key, item in value.items())
        return f"[NSMutableDictionary dictionary{f'WithObjectsAndKeys:{pairs}nil' if value else ''}]"
    if isinstance(value, str):
        units = memoryview(value.encode("utf-16", "surrogatepass")).cast("H")[1:]
        return f"text({len(units)}, (const unichar[]){{{''.join(f'{unit}, ' for unit in units)}0}})"
    if isinstance(value, bool):
        return f"[NSNumber numberWithBool:{int(value)}]"
    if isinstance(value, int):
        return f"[NSNumber numberWithLongLong:(long long){value % 2**64}ULL]"
    if isinstance(value, float):
        number = value.hex() if math.isfinite(value) else str(value).replace("inf", "infinity").upper()
        return f"[NSNumber numberWithDouble:{number}]"
    return null


def compiler(folder, statements, name="gcc", members=""):
    """The command that builds the folder's shuttles with a program of these statements. Run it there."""
    imports = "".join(f'#import "{header.name}"\n' for header in folder.glob("*.h"))
    main = f"int main(void) {{\n[NSAutoreleasePool new];\n{statements}\nreturn 0;\n}}\n"
    (folder / "main.m").write_text(imports + SUPPORT + members + main, "utf-8")
    libraries = output(tool("gnustep-config"), "--base-libs").decode().split()
    return [*flags(name), *sorted(folder.glob("*.m")), "-o", "main", *libraries]


def flags(name):
    given = output(tool("gnustep-config"), "--objc-flags").decode().replace(" -I/", " -isystem/").split()
    runtime = output(tool("gcc"), "-print-file-name=include").decode().strip()
    own = ["-fobjc-runtime=gcc", "-idirafter", runtime] if name == "clang" else []
    return [tool(name), "-std=gnu11", *given, *own, "-O0", "-g0", "-Wall", "-Werror"]


def execute(folder, statements, name="gcc", members=""):
    output(*compiler(folder, statements, name, members), cwd=folder)
    return output(folder / "main")


def run(suite, folder, name="gcc"):
    shuttle = class_name(suite.schema, ascii_only=True)
    names, methods = setters(suite.schema), event_methods(suite.schema)

    def call(step):
        if isinstance(step, Set):
            return f"[s {names[step.field.name]}:{literal(step.value)}];"
        if isinstance(step, SetBodyOf):
            pairs = zip(step.event.body, step.values, strict=True)
            parts = " ".join(f"{names[key]}:{literal(value)}" for key, value in pairs)
            return f"[s {methods[step.event.key]}{parts and '_with_'}{parts}];"
        return "[s clearBody];"

    show = f"""void show({shuttle} *s) {{
        print([s toString]);
        print([s toJSONString]);
        print([[s getNonFiniteFields] componentsJoinedByString:@","]);
    }}"""
    cases = (
        f"{{ {shuttle} *s = [{shuttle} shuttle]; {' '.join(map(call, case))} show(s); }}"
        for case in suite.cases
    )
    return execute(folder, "\n".join(cases), name, show)
