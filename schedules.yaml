# Schedules that `make serve` declares when it starts. Others can be added in the Prefect UI.
#
# schedules:
#   - deployment: flames        # a pipeline, or all
#     cron: "0 3 * * *"         # or every_seconds: 3600
#     timezone: Europe/Oslo     # UTC if left out
#     overrides: [flames.tune.budget=1000]
schedules: []
