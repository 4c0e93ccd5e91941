from hgb.cli import main

main(prog_name="hgb")
