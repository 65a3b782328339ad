"""A transformer's shape, and the parameters and FLOPs that follow from it."""

from dataclasses import dataclass

from ttp_input.errors import InputError


@dataclass(frozen=True)
class Model:
    layers: int
    hidden: int
    #: The width of the feed-forward network, or of each expert.
    ffn: int
    heads: int
    kv_heads: int
    vocab: int
    #: Tokens in a sequence.
    seq: int
    experts: int = 1
    #: The experts that each token goes to.
    top_k: int = 1
    #: The feed-forward network has three matrices, as with SwiGLU. Otherwise it has two.
    gated: bool = True

    def __post_init__(self) -> None:
        if self.hidden % self.heads or self.heads % self.kv_heads:
            raise InputError(
                f"kv_heads ({self.kv_heads}) must divide heads ({self.heads}), which must divide hidden "
                f"({self.hidden})"
            )
        if self.top_k > self.experts:
            raise InputError(f"top_k is {self.top_k}, but experts is only {self.experts}")

    @property
    def attention_parameters(self) -> int:
        return 2 * self.hidden * (self.hidden + self.kv_heads * self.hidden // self.heads)

    @property
    def ffn_parameters(self) -> int:
        """Of one expert, if there are several."""
        return (2 + self.gated) * self.hidden * self.ffn

    @property
    def shared_parameters(self) -> int:
        """Those of a layer that are in no expert: attention, two norms, and its router or its network."""
        rest = self.hidden * self.experts if self.experts > 1 else self.ffn_parameters
        return self.attention_parameters + 2 * self.hidden + rest

    @property
    def expert_parameters(self) -> int:
        """Of all a layer's experts."""
        return self.experts * self.ffn_parameters * (self.experts > 1)

    @property
    def embedding_parameters(self) -> int:
        return self.vocab * self.hidden

    @property
    def output_parameters(self) -> int:
        return self.embedding_parameters + self.hidden

    @property
    def parameters(self) -> int:
        layers = self.layers * (self.shared_parameters + self.expert_parameters)
        return self.embedding_parameters + layers + self.output_parameters

    @property
    def attention_flops(self) -> int:
        """For one token's forward pass, like the next two. The backward pass takes twice as many."""
        return 2 * self.attention_parameters + 4 * self.seq * self.hidden

    @property
    def ffn_flops(self) -> int:
        return 2 * self.top_k * self.ffn_parameters

    @property
    def output_flops(self) -> int:
        return 2 * self.embedding_parameters


MODELS = {
    "llama3-8b": Model(32, 4096, 14336, 32, 8, 128256, 8192),
    "llama3-70b": Model(80, 8192, 28672, 64, 8, 128256, 8192),
    "mixtral-8x7b": Model(32, 4096, 14336, 32, 8, 32000, 4096, experts=8, top_k=2),
}
