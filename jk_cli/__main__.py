from jk_cli.cli.main import run

run()
