"""Counts the distinct words in a made-up text, twice: once wastefully, once well."""

import random


def make_text(count):
    random.seed(1)
    return [f"word{random.randrange(4000)}" for _ in range(count)]


def distinct_with_list(words):
    seen = []
    for word in words:
        if word not in seen:
            seen.append(word)
    return len(seen)


def distinct_with_set(words):
    return len(set(words))


text = make_text(100_000)
print(distinct_with_list(text), distinct_with_set(text))
