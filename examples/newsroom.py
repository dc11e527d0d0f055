"""A newsroom's month. Usage: newsroom.py ARTICLES FIELD, for dated articles and their source."""

import sys
from itertools import groupby

import pandas as pd

import kcm

path, source = sys.argv[1:]
articles = sorted(kcm.read(path), key=lambda article: str(article.date))
days = [list(day) for _, day in groupby(articles, lambda article: str(article.date)[:10])]
model = kcm.KeywordClusterMap(fields=[source], half_life=30)
model.fit(article for day in days[:7] for article in day)

# The editor names the largest topic, and joins the two largest of a small section.
largest = max(model.topics_, key=lambda topic: topic.size)
model.rename(largest.id, largest.keywords[0].keyword.title() + " desk")
alike = next(section for section in model.directory_[::-1] if len(section.children) > 1).children
model.merge([alike[0].topic, alike[1].topic])

stories = []
for day in days[7:37]:
    stories.append(model.partial_fit(day).summary_["changes"]["new_subtopics"])
model.save("newsroom.kcm")

week = pd.DataFrame(
    [story for night in stories[-5:] for story in night], columns=["id", "size", "name"]
)
print("This week's new stories", week.sort_values("size").tail(10).to_string(index=False), sep="\n")
model.plot_trends(by="week").figure.savefig("trends.png", dpi=120)
table = pd.DataFrame(model.trends(by=source)).pivot_table("documents", "name", source, "sum", 0)
print(table[table.sum().nlargest(5).index].to_string())
