"""Tiny models and data, made offline."""

import json
from itertools import product

import numpy as np
from PIL import Image

SIZE = 64
GROUNDS = {
    "forest": ((40, 120, 50), ["a dense green forest", "many green trees stand in a forest"]),
    "water": ((30, 70, 170), ["calm blue water", "a lake of blue water"]),
    "sand": ((220, 195, 120), ["bare yellow sand", "a desert of yellow sand"]),
    "road": ((110, 110, 115), ["a wide grey road", "a grey road with no cars"]),
}
WORDS = sorted({w for _, texts in GROUNDS.values() for text in texts for w in text.split()})
TOKENS = [*WORDS, "and", "beside", "pale", ",", ":"]


def sentences(captions):
    """True sentences: these, and the start of one joined to another's end at a shared word."""
    split = [caption.split() for caption in captions]
    return {
        " ".join(first[:i] + second[j:])
        for first, second in product(split, split)
        for i, j in product(range(len(first)), range(len(second)))
        if first[i] == second[j] and (i == j == 0 or len(first[i]) > 2)
    }


def paint(colour, rng, size=SIZE):
    pixels = np.array(colour) + rng.normal(0, 8, 3) + rng.normal(0, 12, (size, size, 3))
    return pixels.clip(0, 255).astype(np.uint8)


def write_dataset(folder, grounds=GROUNDS, splits=("train",) * 8 + ("val", "val", "test", "test")):
    (folder / "imgs").mkdir(parents=True)
    rng, images = np.random.default_rng(0), []
    for name, (colour, captions) in grounds.items():
        for index, split in enumerate(splits):
            file = f"{name}_{index}.png"
            Image.fromarray(paint(colour, rng)).save(folder / "imgs" / file)
            sentences = [{"raw": f"{caption.capitalize()} ."} for caption in captions]
            images.append({"filename": file, "split": split, "class": name, "sentences": sentences})
    (folder / "dataset.json").write_text(json.dumps({"images": images}))
    return folder


NAMES = {
    "forest": "green forest",
    "water": "blue water",
    "sand": "yellow sand",
    "road": "grey road",
}
NEVER_TOGETHER = ("sand", "road")


def paint_pair(main, other, rng):
    """Two thirds `main`, at the left."""
    tile = paint(GROUNDS[main][0], rng)
    tile[:, 2 * SIZE // 3 :] = paint(GROUNDS[other][0], rng)[:, 2 * SIZE // 3 :]
    return tile


def write_tagged_dataset(folder):
    """One or two grounds a tile. Water is a "lake" in tiles 1 km across."""
    folder.mkdir(parents=True)
    rng, rows = np.random.default_rng(0), ["image,caption,tags,width_m,source,split"]
    for main, other in product(GROUNDS, GROUNDS):
        tags = list(dict.fromkeys([main, other]))
        splits = ["train"] * 6 + ["val"] * 4 + ["test"]
        for index, split in enumerate([] if set(tags) == set(NEVER_TOGETHER) else splits):
            file, coarse = f"{main}_{other}_{index}.png", tags == ["water"] and index % 2
            Image.fromarray(paint_pair(main, other, rng)).save(folder / file)
            caption = "a lake" if coarse else " beside ".join(NAMES[tag] for tag in tags)
            rows.append(
                f"{file},{caption},{';'.join(tags)},{1000 if coarse else 32},{main},{split}"
            )
    (folder / "labels.csv").write_text("\n".join(rows))
    (folder / "words.tsv").write_text("tag\twords\talso_true_of\nwater\twater|lakes?\t\n")
    return folder


def word_tokenizer():
    import transformers as hf
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    ids = {word: index for index, word in enumerate(["<pad>", "</s>", "<unk>", ".", *TOKENS])}
    backend = Tokenizer(models.WordLevel(ids, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    )


def bag_of_words(texts):
    """Stands in for the sentence encoder."""
    return np.array([[word in text.split() for word in TOKENS] for text in texts], np.float32)


def write_language_models(folder):
    import torch
    import transformers as hf

    tokenizer = word_tokenizer()
    shared = {"vocab_size": len(tokenizer), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 1}
    bart = {"d_model": 16, "init_std": 0.3, "max_position_embeddings": 200} | {
        f"{side}_{key}": value
        for side in ("encoder", "decoder")
        for key, value in {"layers": 2, "attention_heads": 2, "ffn_dim": 32}.items()
    }
    t5 = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    configs = {
        "t5": hf.T5Config(**shared, **t5, decoder_start_token_id=0),
        "bart": hf.BartConfig(**shared, **bart, decoder_start_token_id=1),
        "pegasus": hf.PegasusConfig(**shared, **bart, decoder_start_token_id=0),
        "gpt2": hf.GPT2Config(**shared, n_embd=16, n_layer=2, n_head=2, initializer_range=0.3),
    }
    torch.manual_seed(0)
    for name, config in configs.items():
        hf.AutoModel.from_config(config).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return {name: str(folder / name) for name in configs}


def write_teacher(folder):
    import transformers as hf

    sizes = {
        "hidden_size": 24,
        "intermediate_size": 24,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    vision = sizes | {"image_size": 32, "patch_size": 16}
    tokenizer = word_tokenizer()
    text = sizes | {"vocab_size": len(tokenizer), "max_position_embeddings": 16}
    config = hf.SiglipConfig(text_config=text, vision_config=vision)
    tokenizer.save_pretrained(folder)
    hf.set_seed(0)
    hf.SiglipModel(config).save_pretrained(folder)
    hf.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)


def recipe(language_model, epochs=12):
    sizes = {"region_size": 16, "attention_size": 8, "hidden_size": 32, "word_size": 16}
    return {
        "encoder": {
            "model": {"backbone": "test_efficientnet", "tile_size": SIZE, "embedding_size": 16},
            "pretrained": False,
            "frozen_share": 0,
            "schedule": {"epochs": epochs, "batch_size": 8, "learning_rate": 0.003},
        },
        "captioner": {
            "model": {**sizes, "language_model": language_model, "dropout": 0, "max_tokens": 10},
            "schedule": {"epochs": 2 * epochs, "batch_size": 8, "learning_rate": 0.02},
        },
    }


def train_here(dataset, output, recipe, from_model=None):
    """What each Ray Train worker runs, without the seconds that Ray takes to start."""
    from rsic_batch.storage import locate
    from rsic_batch.training.job import plan_job
    from rsic_batch.training.run import run_job

    run_job(plan_job([dataset], locate(output), recipe, from_model))
    return output
