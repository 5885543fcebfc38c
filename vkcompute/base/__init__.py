"""What every other package stands on: checks of arguments, files, the wording of messages, and safe interrupts."""
