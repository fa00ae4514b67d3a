"""What admins and executors share: messages, the job definition, schedules and the broker link."""
