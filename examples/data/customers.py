"""Write customers.csv, the made-up table of the tutorial: python examples/data/customers.py"""

import csv
import datetime

import numpy as np

RISK_OF_COMMENT = {
    "The bill was wrong again": 1.6,
    "Waited an hour for support": 1.1,
    "The connection keeps dropping": 1.3,
    "Asked how to change the address": 0.0,
    "Happy with the new router": -0.9,
    "Quick and friendly help": -1.1,
}
ENDINGS = ["", " today", " last week", " by phone", " by email", " in the shop", " this morning", " over the weekend"]
NAMES = ["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"]

rng = np.random.default_rng(0)
with open("customers.csv", "w", newline="", encoding="utf-8") as file:
    writer = csv.writer(file)
    writer.writerow(["id", "checked", "plan", "months", "bill", "comment", "left"])
    for number in range(3000):
        checked = datetime.date(2024, 1, 1) + datetime.timedelta(number // 5)
        plan = rng.choice(["monthly", "yearly", "family"])
        months = rng.integers(1, 72)
        bill = rng.uniform(20, 120)
        comment = rng.choice(list(RISK_OF_COMMENT))
        risk = RISK_OF_COMMENT[comment] + 1.5 * (plan == "monthly") - months / 18 + bill / 40 - 2
        comment += f"{rng.choice(ENDINGS)}, noted by {rng.choice(NAMES)}"
        shown_bill = "" if number % 40 == 7 else f"${bill:.2f}"
        left = "yes" if risk > rng.logistic() else "no"
        writer.writerow([f"C{number + 1000}", checked, plan, months, shown_bill, comment, left])
