# Prices, fair share, budgets and idle cards. gpusensor tend keeps them; they need no "setup --policy".
version: 1
policy:
  weights: {h100: 2, t4: 0.25}

  # For "gpusensor setup --fair-share".
  fair_share:
    half_life: 7d
    projects: {vision: 3, genomics: 2}

  budgets:
    - {project: vision, hours: 5000, per: quarter}
    - {project: genomics, hours: 800, from: 2027-01-01, to: 2027-06-30}
    - {user: other, hours: 200, per: month}

  idle:
    warn_after: 1h
    end_after: 2h
    interactive: 8h
    projects: {genomics: never}
    dry_run: true # until "gpusensor events" shows only jobs that you would end
