"""`Categories.predict` for one row, in torch, so that it can be written into a graph."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cdad.model.categories import CANDIDATES, Categories
from cdad.model.net import Net
from cdad.model.pile import NEIGHBOURS
from cdad.model.placement import ASIDE


def constant(values: np.ndarray | float) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.float32)


class Rule(nn.Module):
    """Unit features [D] -> a probability for each of the categories' `ids`, and last for no-fit.

    The largest is the decision. If that is a category, it is its confidence.
    """

    def __init__(self, categories: Categories) -> None:
        super().__init__()
        pile, tables = categories.pile, categories.tables()
        arrays = tables.arrays
        self._count, columns = len(categories.ids), len(arrays["centres"])
        self._nets, self._reach = categories.nets, float(pile.reach)
        self._neighbours = min(NEIGHBOURS, max(len(pile.pool) - 1, 1))
        self._fixed = {name: constant(value) for name, value in tables.of_the_whole.items()}
        self._fixed["endorsed"] = constant(0)
        self._of_each = {name: constant(value) for name, value in tables.of_each.items()}
        self._of_homes = {
            name: constant(value).expand(-1, columns) for name, value in tables.of_homes.items()
        }
        self._arrays = {name: constant(value) for name, value in arrays.items()}
        self._arrays |= {
            f"{rows}_columns": constant(arrays[f"{rows}_columns"][:, None] == np.arange(columns))
            for rows in ("pool", "answered")
        }
        self._verdicts = _verdicts_on_the_pool(categories)
        self._is_aside = constant(categories.labels[pile.pool] == ASIDE)

    def forward(self, features: Tensor) -> Tensor:
        cosines = self._arrays["pool"] @ features
        cosines, near = cosines.topk(min(self._neighbours + 1, len(cosines)))
        is_burst, leader = cosines[:1] > 1 - self._reach, near[:1]
        others = (torch.arange(self._neighbours) + is_burst.long()).clamp(max=len(near) - 1)
        own = self._verdict(features, near[others], cosines[others])
        follows = is_burst & (self._is_aside[leader] == 0)
        return decided(torch.where(follows, self._verdicts[leader][0], own))

    def _verdict(self, features: Tensor, near: Tensor, cosines: Tensor) -> Tensor:
        """The categories' shares, that of none, and the confidence in the best."""
        cues = self._cues(features, near, cosines)
        promise, nowhere = cues["centre"] + cues["votes"], torch.zeros_like(cues["centre"])
        first = self._shares(cues | dict.fromkeys(self._of_homes, nowhere), promise)
        best = first.argmax(dim=0, keepdim=True)
        cues |= {name: table[best][0] for name, table in self._of_homes.items()}
        shares = self._shares(
            cues, promise + cues["home's near answers for it"] + 9 * cues["is home"]
        )
        rival = (shares * (torch.arange(self._count) != best)).amax(dim=0, keepdim=True)
        odds = {"share": shares[best], "rival's share": rival, "share of none": _none(shares)}
        told = {name: cue[best] for name, cue in (self._of_each | cues).items()}
        for name, share in odds.items():
            share = share.clamp(1e-3, 1 - 1e-3)
            told[name] = (share / (1 - share)).log()
        confidence = _through(self._nets.trust, self._fixed | told).sigmoid()
        return torch.cat([first, _none(first), confidence])

    def _shares(self, cues: dict[str, Tensor], promise: Tensor) -> Tensor:
        chosen = promise.topk(min(CANDIDATES, len(promise))).indices
        logits = _through(self._nets.place, self._fixed | {n: c[chosen] for n, c in cues.items()})
        shares = torch.cat([logits, torch.zeros(1)]).softmax(dim=0)[:-1].clamp(min=1e-12)
        return shares @ (chosen[:, None] == torch.arange(self._count)).float()

    def _cues(self, features: Tensor, near: Tensor, cosines: Tensor) -> dict[str, Tensor]:
        known, each = self._arrays, self._of_each
        weights = 1 / torch.arange(2, self._neighbours + 2)
        weights, theirs = weights / weights.sum(), known["pool_columns"][near]
        centre, anchor = known["centres"] @ features, known["anchors"] @ features
        smooth, votes = weights @ known["pool_to_centres"][near], weights @ theirs
        closeness, answer = cosines[:3].sum() / min(self._neighbours, 3), torch.zeros(len(centre))
        if len(known["answered"]):
            to_answers = (known["answered"] @ features)[:, None] * known["answered_columns"]
            answer = to_answers.amax(dim=0).clamp(min=0)
        closest = torch.where(theirs > 0, cosines[:, None], cosines[-1]).amax(dim=0)
        cues = {
            "centre": centre,
            "lead": _lead(centre),
            "beside its members": _log_ratio(centre, known["usual_fit"]),
            "short of its members": centre - known["usual_fit"],
            "beside all members": _log_ratio(centre, known["overall_fit"]),
            "neighbours' centre": smooth,
            "neighbours' lead": _lead(smooth),
            "votes": votes,
            "anchor": anchor,
            "anchor's lead": _lead(anchor) * each["is a class"],
            "nearest answer": answer,
            "lead by answers": _lead(answer) * (answer > 0),
            "answer beside neighbours": (answer - closeness) * (answer > 0),
            "closest member": closest - cosines[0],
            "its closeness": closeness,
            "its closeness, beside the usual": _log_ratio(closeness, self._fixed["closeness"]),
            "loose neighbours": 1 - votes.sum(),
        } | {name: each[name] for name in ("size", "answers", "is a class", "is aside")}
        return {name: cue.expand(len(centre)) for name, cue in cues.items()}


def decided(verdict: Tensor) -> Tensor:
    """From shares, that of none and a confidence to probabilities with the decision on top."""
    shares, none, count = verdict[:-1], verdict[-2], len(verdict) - 1
    is_unfit = none > 0.5
    is_winner = torch.arange(count) == torch.where(is_unfit, count - 1, shares[:-1].argmax(dim=0))
    sure = torch.where(is_unfit, none, verdict[-1]).clamp(1.001 / count, 1.0)
    rest = shares.clamp(min=1e-9) * ~is_winner  # The exporter would drop so small an addend.
    rest, flat = rest / rest.sum(), 1 / (count - 1)
    # Flatten the rest just so far that none overtakes the winner.
    room = 0.9995 * sure / (1 - sure).clamp(min=1e-9)
    kept = ((room - flat) / (rest.amax(dim=0) - flat).clamp(min=1e-9)).clamp(0, 1)
    return torch.where(is_winner, sure, (1 - sure) * (kept * rest + (1 - kept) * flat))


def _verdicts_on_the_pool(categories: Categories) -> Tensor:
    """What a near-identical shot of each of its rows gets."""
    rows, ids = categories.pile.pool, categories.ids
    found, odds = categories.place(rows), categories.odds(rows)
    shares = np.zeros((len(rows), len(ids)), np.float32)
    columns = np.searchsorted(ids, odds.labels).clip(max=len(ids) - 1)
    np.add.at(shares, (np.arange(len(rows))[:, None], columns), odds.shares)
    shares += (found.labels[:, None] == ids) & ~found.unfit[:, None]  # Its own label stands.
    none = np.where(found.unfit, odds.none, odds.none.clip(max=0.5))
    return constant(np.column_stack([shares, none, found.confidence]))


def _none(shares: Tensor) -> Tensor:
    return 1 - shares.sum(dim=0, keepdim=True)


def _through(net: Net, cues: Mapping[str, Tensor]) -> Tensor:
    rows = torch.stack(torch.broadcast_tensors(*(cues[name] for name in net.names)), dim=-1)
    rows = (2 * (rows - constant(net.low)) / constant(net.high - net.low) - 1).clamp(-1, 1)
    units = (rows @ constant(net.hidden) + constant(net.thresholds)).tanh()
    return rows @ constant(net.line) + units @ constant(net.output) + constant(net.bias)


def _lead(values: Tensor) -> Tensor:
    """Over the largest other one, or over 0."""
    first, second = F.pad(values, (0, 2)).topk(2).values.unbind()
    return values - torch.where(values >= first, second, first)


def _log_ratio(first: Tensor, second: Tensor) -> Tensor:
    return ((1 - first).clamp(min=1e-3) / (1 - second).clamp(min=1e-3)).log()
