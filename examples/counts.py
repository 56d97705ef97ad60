"""Each person's own mean count, from one uncensored count a person.

The data are the doctor visits in the RAND Health Insurance Experiment, as statsmodels ships them.
Each row is taken as a person. Failure counts over equal exposures go in the same way.
"""

import pandas as pd
from statsmodels.datasets import randhie

from compound_survival import CompoundFitter, methods

people = randhie.load_pandas().data
new_counts = pd.Series(range(0, 31, 3), name="visits")

table = pd.DataFrame({"people": people["mdvis"].value_counts().reindex(new_counts).to_numpy()})
for method in ("robbins", "npmle", "auto"):
    fitter = CompoundFitter("poisson", method).fit_counts("mdvis", data=people)
    table[method] = fitter.predict_counts(new_counts)["estimate"]

print("The mean count to expect of a person with so many visits.")
print("Robbins' rule turns erratic where few people share a count.\n")
print(table.set_axis(new_counts).round(2))

test = CompoundFitter("poisson", methods.FoxTest(threshold=5)).fit_counts("mdvis", data=people)
print(f"\nFox's test puts {test.estimates_['above'].mean():.1%} of the means above 5 visits.")
