"""What the analyst reads. The companies and their figures are made up."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    company: str
    euros_per_seat: int
    news: str


SOURCES = {
    "example-anvils": Source("Example Anvils", 49, "raised its price by a fifth"),
    "sample-sprockets": Source("Sample Sprockets", 29, "added a free plan"),
    "placeholder-pulleys": Source("Placeholder Pulleys", 79, "now sells only to large firms"),
}
