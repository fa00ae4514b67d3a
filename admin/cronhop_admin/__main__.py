from cronhop_admin.cli import main

main(prog_name="cronhop")
