"""A study of ringdowns in the Einstein Telescope, after Bhagwat & Pacilio 2021. The service does not use it."""
