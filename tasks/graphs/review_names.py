"""Applies a review in `interrupt_on` to a server's tool that it names without Holdover's prefix.

Other MCP adapters call a tool `place_order` or `shop_place_order`, where Holdover calls it
`shop__place_order`. `HumanInTheLoopMiddleware` approves every tool that it has no entry for, so the
new name alone would switch the review off.
"""

from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware

from holdover.tasks.attempt.positions import current_call_position


def install() -> None:
    # A property of the class also reaches the instances that exist already.
    HumanInTheLoopMiddleware.interrupt_on = property(_rules_of, _set_rules)  # type: ignore[assignment]


def _set_rules(middleware: Any, rules: dict[str, Any]) -> None:
    vars(middleware)["interrupt_on"] = rules


def _rules_of(middleware: Any) -> dict[str, Any]:
    rules: dict[str, Any] = vars(middleware)["interrupt_on"]
    position = current_call_position()
    tools = position.attempt.tools if position else None
    renamed = {
        target.name: rules[name]
        for target in (tools.of_servers.values() if tools else ())
        for name in (target.tool, *(f"{target.server}{gap}{target.tool}" for gap in ("_", "__")))
        if name in rules and target.name not in rules
    }
    return rules | renamed if renamed else rules
