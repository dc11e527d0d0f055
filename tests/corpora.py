"""Small made-up corpora whose subjects are known."""

import datetime
import io
import json
import random

import numpy as np
from scipy import sparse

import kcm

SUBJECTS = {
    "travel": "旅游 酒店 景区 游客 导游 门票 机票 海滩 度假 旅行社 航班 古镇 护照 行李 风景 民宿 "
    "攻略 签证 温泉 邮轮 雪山 草原 寺庙 露营",
    "phones": "手机 资费 套餐 流量 屏幕 电池 芯片 运营商 信号 话费 短信 基站 充电 摄像头 漫游 宽带 "
    "耳机 像素 内存 键盘 天线 彩铃 软件 终端",
    "health": "医院 医生 患者 药物 手术 疫苗 症状 治疗 护士 门诊 血压 感冒 营养 体检 病毒 处方 "
    "心脏 肿瘤 住院 发烧 睡眠 骨折 中药 康复",
    "space": "orbit rocket launch satellite moon planet telescope astronaut shuttle comet gravity "
    "galaxy payload capsule asteroid nebula booster lander eclipse cosmos meteor probe "
    "solar crater",
    "cooking": "recipe oven butter garlic flour sauce onion pepper dough simmer roast salad "
    "vinegar noodle cheese pastry skillet basil ginger lemon honey yeast broth grill",
    "sport": "比赛 球队 球员 联赛 冠军 教练 进球 主场 客场 裁判 决赛 球迷 前锋 后卫 门将 点球 "
    "赛季 奖杯 足球 篮球 积分 犯规 替补 战术",
}
USUAL = ("travel", "phones", "health", "space", "cooking")
GENERAL = "时间 问题 社会 生活 地方 朋友 城市 工作 people world morning story".split()


def words_of(subject):
    return SUBJECTS[subject].split()


def text_on(subject, rng, length=22):
    """Sentences of a subject's words, the first ones commoner, among some general ones."""
    own = words_of(subject)
    words = rng.choices(own, [1 / (rank + 4) for rank in range(len(own))], k=length)
    words += rng.sample(GENERAL, 3)
    rng.shuffle(words)
    comma, stop = (", ", ". ") if own[0].isascii() else ("，", "。")
    return stop.join(comma.join(words[n : n + 8]) for n in range(0, len(words), 8)) + stop


def documents(each=40, subjects=USUAL, seed=0, **fields):
    """Shuffled documents whose ids start with their subject."""
    rng = random.Random(seed)
    made = [
        kcm.Document(f"{subject}-{seed}-{n}", text_on(subject, rng), **fields)
        for subject in subjects
        for n in range(each)
    ]
    rng.shuffle(made)
    return made


def subject_of(document):
    return (document if isinstance(document, str) else document.id).split("-")[0]


def topics_of(model, made):
    return np.append(model.neuron_topics_, -1)[model.predict(made)]


def write_jsonl(path, made):
    rows = ({"id": d.id, "text": d.text, "label": subject_of(d)} for d in made)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def binary_matrix(rows=600, columns=900, clusters=6, seed=0):
    """Each cluster favours its own columns, on top of a Zipf background."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(clusters, size=rows)
    rates = 0.6 / np.arange(1, columns + 1) ** 0.6
    own = np.arange(columns) % clusters == labels[:, None]
    dense = rng.random((rows, columns)) < np.where(own, 2 * rates + 0.05, 0.5 * rates)
    return sparse.csr_array(dense.astype(np.float32)), labels


def purity(neurons, labels):
    labels = np.unique(labels, return_inverse=True)[1]
    table = np.zeros((neurons.max() + 2, labels.max() + 1))
    np.add.at(table, (neurons, labels), 1)
    return table[:-1].max(axis=1).sum() / len(labels)


def day(number):
    return datetime.date(2026, 1, 1) + datetime.timedelta(number)


def saved(model):
    model.save(stream := io.BytesIO())
    return stream.getvalue()
