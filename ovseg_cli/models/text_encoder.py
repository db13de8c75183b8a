"""Phrases to embeddings, with OWL-ViT's text half."""

from functools import cached_property

import numpy as np
from onnxruntime import InferenceSession
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from ovseg_cli.models.folder import TOKENIZER_FILES, ModelFolder

MAX_TOKENS = 16
_START, _END = "<|startoftext|>", "<|endoftext|>"
_WORDS = r"'(?:s|t|re|ve|m|ll|d)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


class TextEncoder:
    def __init__(self, folder: ModelFolder) -> None:
        folder.verify_tokenizer()
        self._folder = folder
        files = (str(folder.path / name) for name in TOKENIZER_FILES)
        tokenizer = Tokenizer(models.BPE.from_file(*files, end_of_word_suffix="</w>"))
        tokenizer.normalizer = normalizers.Lowercase()
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(_WORDS), behavior="removed", invert=True),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{_START} $A {_END}",
            special_tokens=[(token, tokenizer.token_to_id(token)) for token in (_START, _END)],
        )
        self._tokenizer = tokenizer

    @cached_property
    def _session(self) -> InferenceSession:
        return self._folder.open("text")

    def tokenize(self, prompt: str) -> list[int]:
        return self._tokenizer.encode(prompt).ids

    def encode(self, prompt: str) -> np.ndarray:
        """A unit vector (512,). Prompts go one by one, so none depends on its neighbours."""
        return self._session.run(None, {"ids": np.array(self.tokenize(prompt), np.int64)})[0]
