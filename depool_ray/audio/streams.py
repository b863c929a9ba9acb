"""Files that were joined end to end, and Ogg or WMA files that stop early."""

import re
from itertools import islice, pairwise

from depool_ray.audio.content import Content
from depool_ray.audio.headers import SLACK_BYTES, WAV_START, is_followed_by_wav

MAX_PARTS = 10_000
FLAC_START = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
OGG_PAGE = re.compile(rb"OggS\x00")
OGG_FIRST_PAGE = re.compile(rb"OggS\x00\x02")
OGG_LAST_PAGE_FLAG = 4
OGG_HEADER_BYTES = 27
LONGEST_OGG_PAGE = 65_307
ASF_START = bytes.fromhex("3026b2758e66cf11")
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def parts_of(content: Content) -> list[Content]:
    """The WAV, FLAC or Ogg files that were joined to make this one. Mostly there is just one."""
    magic = content.at(0, 4)
    if magic == b"OggS":
        starts = _ogg_links(content)
    elif magic == b"fLaC":
        starts = list(islice(content.find_all(FLAC_START), MAX_PARTS))
    elif is_followed_by_wav(content):
        starts = list(islice(content.find_all(WAV_START), MAX_PARTS))
    else:
        starts = []
    borders = sorted({0, *starts, content.size})
    return [content.part(start, end) for start, end in pairwise(borders)]


def stops_early(content: Content) -> bool:
    """Whether an Ogg file lacks its closing page, or a WMA file is smaller than it states."""
    head = content.at(0, 1 << 16)
    if head.startswith(b"OggS"):
        tail = content.part(max(0, content.size - 2 * LONGEST_OGG_PAGE), content.size)
        last_page = max(tail.find_all(OGG_PAGE), default=None)
        if last_page is None or _page_end(tail, last_page) > tail.size:
            return True
        return not tail.at(last_page + 5, 1)[0] & OGG_LAST_PAGE_FLAG
    if head.startswith(ASF_START) and ASF_FILE_PROPERTIES in head:
        size_field = head.index(ASF_FILE_PROPERTIES) + 40
        return int.from_bytes(content.at(size_field, 8), "little") > content.size + SLACK_BYTES
    return False


def _ogg_links(content: Content) -> list[int]:
    starts = []
    previous_end = None
    for offset in islice(content.find_all(OGG_FIRST_PAGE), MAX_PARTS):
        # First pages in a row open streams that play together, such as sound and video.
        if offset != previous_end:
            starts.append(offset)
        previous_end = _page_end(content, offset)
    return starts


def _page_end(content: Content, page: int) -> int:
    segment_count = int.from_bytes(content.at(page + OGG_HEADER_BYTES - 1, 1))
    segment_sizes = content.at(page + OGG_HEADER_BYTES, segment_count)
    return page + OGG_HEADER_BYTES + segment_count + sum(segment_sizes)
