"""The user's classes, and the background and excluded names, as text embeddings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ovseg_cli.core.class_names import normalize_class_name
from ovseg_cli.core.settings import NEAR_SYNONYM_COSINE
from ovseg_cli.detection.colors import parse_colors
from ovseg_cli.detection.queries import Wanted
from ovseg_cli.detection.taxonomy import NounTaxonomy, load_background_vocabulary
from ovseg_cli.models.detector import Proposals
from ovseg_cli.models.embedding_cache import embed_names
from ovseg_cli.models.folder import ModelFolder

# A kind's cosine counts for its parent class, less this, so that `dog` wins over `animal`.
TIE_BREAK = 0.005


class Vocabulary:
    """Classes are sorted by normalized name, so that the order typed cannot break a tie."""

    def __init__(self, queries: Wanted, models: ModelFolder) -> None:
        self.classes = sorted(queries.classes, key=lambda entry: normalize_class_name(entry.label))
        self.names = tuple(entry.label for entry in self.classes)
        self.background_names = list(load_background_vocabulary())
        taxonomy = NounTaxonomy()
        prompts = [prompt for entry in self.classes for prompt in entry.prompts]
        groups = [prompts, self.background_names, list(queries.excluded)]
        self.prompts, self.background, self.excluded = np.split(
            embed_names(models, [name for group in groups for name in group]),
            np.cumsum([len(group) for group in groups])[:-1],
        )
        # For each prompt of each class whose prompts all name a color.
        colors = ([parse_colors(text, taxonomy) for text in c.prompts] for c in self.classes)
        self.colors = {n: lists for n, lists in enumerate(colors) if lists and all(lists)}
        self.prompt_classes = np.repeat(range(len(self)), [len(c.prompts) for c in self.classes])
        self.class_embeddings = np.zeros((len(self), self.background.shape[1]), np.float32)
        self.class_embeddings[self.prompt_classes[::-1]] = self.prompts[::-1]  # the first prompts
        # By class and background name: whether both could be said of one object, whether they
        # are two kinds of one thing, and whether the name is a kind of the class.
        shape = 3, len(self), len(self.background)
        self.is_related, self.is_sibling, self.is_kind = np.zeros(shape, bool)
        cosines = self.prompts @ self.background.T
        for prompt, index, row in zip(prompts, self.prompt_classes, cosines, strict=True):
            relations = taxonomy.of(prompt)
            # The text encoder knows what WordNet does not: that a kitten is a cat, and new words.
            least, margin = NEAR_SYNONYM_COSINE
            self.is_related[index] |= relations.related | (row >= max(least, row.max() - margin))
            self.is_sibling[index] |= relations.sibling
            self.is_kind[index] |= relations.implies

    def __len__(self) -> int:
        return len(self.classes)


@dataclass(frozen=True)
class Matches:
    """The cosines of one image's proposals with a vocabulary."""

    proposals: Proposals
    vocabulary: Vocabulary

    @cached_property
    def background_cosines(self) -> np.ndarray:
        return self.proposals.embeddings @ self.vocabulary.background.T

    @cached_property
    def class_cosines(self) -> np.ndarray:
        """(patches, classes): of each class's best prompt or kind; -1 if it has no prompt."""
        vocabulary = self.vocabulary
        by_prompt = vocabulary.prompts @ self.proposals.embeddings.T
        cosines = np.full((len(vocabulary), by_prompt.shape[1]), -1, np.float32)
        classes, firsts = np.unique(vocabulary.prompt_classes, return_index=True)
        is_one_each = len(firsts) == len(by_prompt)
        cosines[classes] = by_prompt if is_one_each else np.maximum.reduceat(by_prompt, firsts)
        for index in np.flatnonzero(vocabulary.is_kind.any(1)):
            best_kind = self.background_cosines[:, vocabulary.is_kind[index]].max(1)
            cosines[index] = np.maximum(cosines[index], best_kind - TIE_BREAK)
        return cosines.T

    @cached_property
    def class_logits(self) -> np.ndarray:
        return self.proposals.compute_logits(self.class_cosines)

    @cached_property
    def background_logits(self) -> np.ndarray:
        return self.proposals.compute_logits(self.background_cosines)

    def is_excluded(self, patch: int, class_index: int) -> bool:
        """Whether an excluded name matches the patch better than the class does."""
        if not len(self.vocabulary.excluded):
            return False
        best = (self.vocabulary.excluded @ self.proposals.embeddings[patch]).max()
        if self.vocabulary.classes[class_index].prompts:
            return bool(best > self.class_cosines[patch, class_index])
        # Examples have no match with text, so the excluded name must be the patch's best.
        return bool(best > self.background_cosines[patch].max() - TIE_BREAK)

    def find_runner_up(self, patch: int, class_index: int) -> tuple[str, float]:
        """Return the best other class or unrelated name, and its odds over the class's odds."""
        vocabulary = self.vocabulary
        background = np.where(
            vocabulary.is_related[class_index], -np.inf, self.background_logits[patch]
        )
        logits = np.hstack([self.class_logits[patch], background])
        own, logits[class_index] = logits[class_index], -np.inf
        best = int(logits.argmax())
        is_class = best < len(vocabulary)
        name = (
            vocabulary.names[best]
            if is_class
            else vocabulary.background_names[best - len(vocabulary)]
        )
        return name, float(np.exp(min(logits[best] - own, 10)))
