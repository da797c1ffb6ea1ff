"""Commands that take any unique prefix of a long flag, as those written with argparse do."""

from itertools import islice

import click


class PrefixCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self.spell_out(ctx, args))

    def spell_out(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The arguments, with each of this command's flags in full."""
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        flags = {name: option for option in options for name in option.opts}
        words, spelt = iter(args), []
        for word in words:
            if word == "--" or not word.startswith("--"):
                spelt += [word, *words]
                break
            name, equals, value = word.partition("=")
            fitting = [name] if name in flags else [flag for flag in flags if flag.startswith(name)]
            if len(fitting) > 1 and not ctx.resilient_parsing:
                raise click.UsageError(f"ambiguous option: {name} could match {', '.join(fitting)}", ctx)
            spelt.append(fitting[0] + equals + value if fitting else word)
            if fitting and not equals and not flags[fitting[0]].is_flag:
                spelt += islice(words, 1)
        return spelt


class PrefixGroup(PrefixCommand, click.Group):
    command_class = PrefixCommand
    group_class = type
