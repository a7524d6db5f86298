"""Models that people run on CPUs, as their publishers define them."""

from spec import encoder, image_model, prompt, text_encoder
from transformers import AutoModel

MODELS = {
    "resnet18": lambda: image_model("hf_hub:timm/resnet18.a1_in1k"),
    "resnet50": lambda: image_model("hf_hub:timm/resnet50.a1_in1k"),
    "mobilenet_v2": lambda: image_model("mobilenetv2_100"),
    "efficientnet_b0": lambda: image_model("efficientnet_b0"),
    "dinov2_small": lambda: encoder(
        AutoModel.from_pretrained("facebook/dinov2-small"), 1, 3, 224, 224
    ),
    "minilm": lambda: text_encoder("sentence-transformers/all-MiniLM-L6-v2", 128),
    "minilm_short": lambda: text_encoder("sentence-transformers/all-MiniLM-L6-v2", 16),
    "bert_base": lambda: text_encoder("google-bert/bert-base-uncased", 128),
    "whisper_encoder": lambda: encoder(
        AutoModel.from_pretrained("openai/whisper-tiny").encoder, 1, 80, 3000
    ),
    "smollm2_prompt": lambda: prompt("HuggingFaceTB/SmolLM2-135M-Instruct", 128),
}
