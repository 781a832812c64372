_base_: [camus, camus-stills]
description: camus-stills with the recipe of camus, for as long as 45 minutes on two cores allow.
budget: {steps: 2300}
