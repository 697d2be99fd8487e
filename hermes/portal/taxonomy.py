"""Eight curated groups over the category folders that Hermes ships, optional ones included."""

from typing import NamedTuple

OTHER = "other"  # stands for the boxes that no group names


class Group(NamedTuple):
    key: str
    title: str
    emoji: str
    blurb: str
    colours: str  # the two ends of its gradient
    boxes: tuple[str, ...]

    @property
    def gradient(self) -> str:
        return f"linear-gradient(100deg, {self.colours})"


GROUPS = (
    Group(
        "build",
        "Build & ship",
        "🛠️",
        "Write code, open pull requests and get it running.",
        "#4f6bed, #38b6d8",
        ("software-development", "github", "devops", "web-development"),
    ),
    Group(
        "review",
        "Review & design",
        "🔍",
        "Try the product as a user would, and look for weak spots.",
        "#8a5cf0, #d16ad8",
        ("dogfood", "security"),
    ),
    Group(
        "agents",
        "Agents & models",
        "🤖",
        "Hand work to other agents; train, test and serve models.",
        "#1fa2a6, #5fcf8f",
        (
            "autonomous-ai-agents",
            "mlops",
            "mcp",
            "computer-use",
            "hermes-desktop-plugins",
            "migration",
        ),
    ),
    Group(
        "research",
        "Research & notes",
        "📚",
        "Find sources, work through data and keep what was learnt.",
        "#d9932b, #ecc94b",
        ("research", "note-taking", "data-science"),
    ),
    Group(
        "creative",
        "Creative & writing",
        "🎨",
        "Make pictures, prose, sound and games.",
        "#e2558c, #f5966b",
        ("creative", "media", "gaming"),
    ),
    Group(
        "communicate",
        "Communicate",
        "💬",
        "Read and answer mail, chats and posts.",
        "#2f8be6, #8f8cf5",
        ("email", "social-media", "communication", "yuanbao"),
    ),
    Group(
        "home",
        "Home & hardware",
        "🏠",
        "Lights, devices and the people who live with them.",
        "#3fa85b, #b1cf4a",
        ("smart-home", "apple", "health"),
    ),
    Group(
        "process",
        "Plan & decide",
        "🧭",
        "Calendars, documents, budgets and payments.",
        "#64748b, #b08968",
        ("productivity", "finance", "payments", "blockchain"),
    ),
)
_BY_BOX = {box: group for group in GROUPS for box in group.boxes}


def group_of(box: str) -> Group | None:
    return _BY_BOX.get(box.casefold())
