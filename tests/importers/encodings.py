"""How often generated tables are decoded wrongly: python -m tests.importers.encodings"""

import random
import tempfile
from pathlib import Path

from depool_ray.importers.files import read_text
from depool_ray.store.location import Location

WESTERN = "José Müller François Zoë São größe déjà Åsa Søren niño café €5 °C naïve it\u2019s “ok”"
WESTERN += " Étude Núñez Jürgen età"
CHINESE = "张三 李四 王伟 抑郁 对照 男 女 北京 兰州 最近总是睡不着 我喜欢散步 轻度 重度 是 否"
CHINESE += " 刘洋 陈静 年龄 本科 没有什么烦恼"
WORDS = {
    "utf-8": f"{WESTERN} {CHINESE} Иван Łukasz 😀 Ελένη よく",
    "utf-8-sig": f"{WESTERN} {CHINESE}",
    "utf-16": f"{WESTERN} {CHINESE}",
    "utf-16-le": WESTERN,
    "cp1252": WESTERN,
    "gbk": CHINESE,
    "cp1251": "Иван Юлия Москва депрессия контроль да нет женский мужской Петров",
    "cp949": "김민수 이영희 우울증 대조군 남 여 서울 잠을 못자요",
    "big5": "張三 李四 憂鬱 對照 男 女 台北 最近總是睡不著",
    "cp932": "田中 佐藤 うつ病 対照 男 女 東京 よく眠れない",
}


def table(generator, words):
    """One to 300 rows. In most tables, at most three cells are not ASCII."""
    rows = generator.choice([1, 5, 30, 300])
    notes = ["ok"] * rows
    for _ in range(generator.choice([1, 1, 2, 3, rows, rows])):
        notes[generator.randrange(rows)] = generator.choice(words)
    lines = [f"p{n:03},{n % 2},wav/p{n:03}.wav,{note}\r\n" for n, note in enumerate(notes)]
    return "speaker,label,audio,note\r\n" + "".join(lines)


def misread(folder, encoding, count):
    generator = random.Random(1)
    path = Path(folder) / "table.csv"
    wrong = 0
    for _ in range(count):
        text = table(generator, WORDS[encoding].split())
        path.write_bytes(text.encode(encoding))
        wrong += read_text(Location.parse(path)) != text
    return wrong


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in WORDS:
            print(f"{name}: {misread(scratch, name, 300)} of 300 misread")
