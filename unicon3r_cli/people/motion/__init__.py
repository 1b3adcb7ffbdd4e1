"""From one person's sightings to a steady body, corrected and held by its contacts."""
