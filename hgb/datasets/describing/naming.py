"""What the names of tables and columns suggest, and names that a description allows."""

import re

from hgb.core.names import canonical

ID_WORDS = {"id", "uuid", "guid", "sku", "fk", "pk", "key"}
CODE_WORDS = {"code", "ref", "no", "nr", "isbn", "asin", "link", "url", "zip", "zipcode", "postcode", "phone"}
END_WORDS = {"follower", "followee", "followed", "sender", "receiver", "recipient"}
END_WORDS |= {"source", "target", "src", "dst", "from", "to", "head", "tail", "subject", "object"}
SELF_WORDS = {"parent", "manager", "boss", "supervisor", "report", "referrer", "referred", "mentor", "reply"}


def words(name: str) -> list[str]:
    """SupportRepId gives support, rep and id. RecBole's `:token` is no part of a name."""
    name = re.sub(r":(token|float)(_seq)?$", "", name)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name).casefold())


def singulars(name: str) -> list[str]:
    """Stems rather than English: movie and movies both give movy."""
    return [
        re.sub(r"ies?$", "y", re.sub(r"(?<=[sxh])es?$|(?<!ie)(?<![su])s$", "", word)) for word in words(name)
    ]


def is_id(name: str) -> bool:
    return bool(ID_WORDS & set(singulars(name)[-1:])) or words(name)[:1] == ["id"]


def is_code(name: str) -> bool:
    return is_id(name) or bool(CODE_WORDS & set(words(name)[-1:]))


def stem(name: str) -> str:
    """What a column is of: actor for actor_id and for actor_2_name."""
    return "_".join(w for w in words(name) if w not in {*ID_WORDS, "ids", "name"} and not w.isdigit())


def points_to(column: str, table: str) -> bool:
    """As customer_id, customerid and BillingCustomerId do to customers."""
    own, noun = singulars(stem(column)), "".join(singulars(table))
    ends = {"".join(own[at:]) for at in range(len(own))}
    return noun in ends or any(end.endswith("id") and "".join(singulars(end[:-2])) == noun for end in ends)


def is_own_id(column: str, table: str) -> bool:
    """As id and order_id are in orders, and order_id is not in order_items."""
    own = "".join(singulars(stem(column)))
    if not is_id(column):
        return own.endswith("id") and singulars(own[:-2]) == ["".join(singulars(table))]
    noun = singulars(table)
    return not own or own == "".join(noun) or (noun[:1] in (["dim"], ["tbl"]) and own == "".join(noun[1:]))


class Names:
    """Hands out names of letters, digits and _, no two alike."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def new(self, *choices: str) -> str:
        names = [re.sub(r"\W+", "_", each).strip("_")[:60] or "unnamed" for each in choices]
        names += [f"{names[-1]}_{number}" for number in range(2, len(self._taken) + 3)]
        name = next(each for each in names if canonical(each) not in self._taken)
        self._taken.add(canonical(name))
        return name
