"""Fetches a small Llama model and writes it as GGUF: python convert.py REPOSITORY FILE

llama.cpp's own converter needs PyTorch, which is many times the size of this model.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import hf_hub_download


def add_tokenizer(writer, settings, tokenizer, template):
    model = tokenizer["model"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_token_types([kinds[token in special] for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
    writer.add_bos_token_id(settings["bos_token_id"])
    writer.add_eos_token_id(settings["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def add_weights(writer, settings, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, settings["num_hidden_layers"])
    rotated = {"q_proj": "num_attention_heads", "k_proj": "num_key_value_heads"}
    for name, tensor in safetensors.deserialize(weights):
        assert tensor["dtype"] == "BF16", tensor["dtype"]
        bits = numpy.frombuffer(tensor["data"], numpy.uint16).astype(numpy.uint32) << 16
        values = bits.view(numpy.float32).reshape(tensor["shape"])
        if heads := rotated.get(name.split(".")[-2]):  # llama.cpp interleaves the rotary halves.
            halves = values.reshape(settings[heads], 2, -1, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        stored = values.astype(numpy.float16) if values.ndim == 2 else values
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)


def convert(repository, file):
    def fetch(name):
        return Path(hf_hub_download(repository, name)).read_bytes()

    settings = json.loads(fetch("config.json"))
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(settings["num_hidden_layers"])
    writer.add_context_length(settings["max_position_embeddings"])
    writer.add_embedding_length(settings["hidden_size"])
    writer.add_feed_forward_length(settings["intermediate_size"])
    writer.add_head_count(settings["num_attention_heads"])
    writer.add_head_count_kv(settings["num_key_value_heads"])
    writer.add_rope_freq_base(settings["rope_theta"])
    writer.add_layer_norm_rms_eps(settings["rms_norm_eps"])
    template = json.loads(fetch("tokenizer_config.json"))["chat_template"]
    add_tokenizer(writer, settings, json.loads(fetch("tokenizer.json")), template)
    add_weights(writer, settings, fetch("model.safetensors"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
