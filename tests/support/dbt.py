"""The dbt project in tests/dbt/shop, the days of its raw data, and warehouses to build it in."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import duckdb

from support.folder import REPOSITORY, Folder
from support.programs import missing

SALT = "pepper-and-salt"
TODAY = datetime.now(UTC).date()


def ago(days):
    return f"timestamp '{TODAY - timedelta(days=days)} 00:30'"


DAYS = [
    f"""
    create schema if not exists raw;
    create table raw.clock as select timestamp '2026-01-01' as day;
    create table raw.customers (id integer, name text, country text, updated_at timestamp);
    insert into raw.customers values (1, 'Ada', 'DE', '2026-01-01'), (2, 'Bo', 'FR', '2026-01-01'),
      (3, 'Cy', null, '2026-01-01');
    create table raw.orders (id integer, customer_id integer, status text, amount decimal(8, 2), updated_at timestamp);
    insert into raw.orders values (1, 1, 'placed', 10, '2026-01-01'), (2, 1, 'paid', 30, '2026-01-01'),
      (3, 2, 'paid', 12.5, '2026-01-01'), (4, null, 'placed', 5, '2026-01-01'), (5, 2, 'placed', 50, '2026-01-01');
    create table raw.events (id integer, happened_at timestamp, clicks integer);
    insert into raw.events values (1, {ago(9)}, 1), (2, {ago(4)}, 1), (3, {ago(1)}, 1), (4, {ago(1)}, 1)
    """,
    f"""
    update raw.clock set day = '2026-01-02';
    update raw.customers set country = 'NO', updated_at = '2026-01-02' where id = 3;
    update raw.customers set name = 'Adah', updated_at = '2026-01-02' where id = 1;
    update raw.orders set status = 'paid', amount = 11, updated_at = '2026-01-02' where id = 1;
    update raw.orders set status = 'returned', customer_id = 3, updated_at = '2026-01-02' where id = 3;
    update raw.orders set amount = 6, updated_at = '2026-01-02' where id = 4;
    delete from raw.orders where id = 5;
    insert into raw.orders values (6, 3, 'paid', 7, '2026-01-02');
    update raw.events set clicks = 2;
    delete from raw.events where id = 4;
    insert into raw.events values (5, {ago(0)}, 1)
    """,
    """
    update raw.clock set day = '2026-01-03';
    update raw.customers set country = null where id = 2;
    alter table raw.orders add column coupon text;
    update raw.orders set coupon = 'X', amount = 31, updated_at = '2026-01-03' where id = 2;
    insert into raw.orders values (5, 2, 'paid', 40, '2026-01-03', null);
    update raw.events set clicks = 3
    """,
    """
    update raw.clock set day = '2026-01-04';
    delete from raw.orders where id = 6;
    update raw.orders set status = 'returned', updated_at = '2026-01-04' where id = 1
    """,
]


def dbt_executable():
    found = Path(os.environ.get("DOWNWIND_TEST_DBT") or REPOSITORY / ".stand-ins/dbt/bin/dbt")
    return found if found.exists() else missing("dbt", "install dbt-duckdb and dbt-postgres in .stand-ins/dbt")


class DbtFolder(Folder):
    """A dbt project, with Downwind's file in the same folder. `url` is a PostgreSQL database's; by default, DuckDB."""

    def __init__(self, root, url=None):
        self.root, self.url = root, url
        self.schema = "public" if url else "main"
        target = {"type": "duckdb", "path": "warehouse.duckdb"}
        if url:
            parts = urlsplit(url)
            login = {"user": parts.username, "password": parts.password, "dbname": parts.path[1:]}
            target = {"type": "postgres", "host": parts.hostname, "port": parts.port, **login, "schema": "public"}
        self.write("profiles.yml", json.dumps({"shop": {"target": "live", "outputs": {"live": target}}}))
        self.write("dbt_project.yml", "name: shop\nprofile: shop\n")

    def init(self, executable=None):
        executable = executable or dbt_executable()
        result = self.command("init", str(self.root), "--dbt", str(self.root), "--dbt-executable", str(executable))
        assert result.exit_code == 0, result.output
        return self

    def configure(self, settings):
        self.write("downwind.yml", f"{(self.root / 'downwind.yml').read_text()}{settings}\n")

    def with_shop(self):
        """Downwind loads `raw.rates` for dbt's models, and has a model that reads one of them."""
        shutil.copytree(REPOSITORY / "tests/dbt/shop", self.root, dirs_exist_ok=True)
        config = self.root / "dbt_project.yml"
        config.write_text(config.read_text().replace("vars:", f"vars:\n  begin: '{TODAY - timedelta(days=5)}'"))
        self.write("rates.csv", "rate\n2\n")
        self.source("raw.rates", "rates.csv", "columns: {rate: integer}")
        self.model("report.best", f"select max(total) as total from {self.schema}.customer_totals")
        return self.init()

    def command(self, *arguments):
        from typer.testing import CliRunner

        from downwind.cli.app import app

        return CliRunner().invoke(app, list(arguments), catch_exceptions=False)

    def dbt(self, *arguments):
        command = [dbt_executable(), *arguments, "--no-send-anonymous-usage-stats", "--quiet", "--no-use-colors"]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, env={**os.environ, "TZ": "UTC"})
        assert done.returncode == 0, done.stdout[-4000:]

    def rows(self, sql):
        if self.url is None:
            with closing(duckdb.connect(self.root / "warehouse.duckdb")) as connection:
                return [connection.execute(each).fetchall() for each in sql.split(";")][-1]
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def contents(self):
        """Each of dbt's tables: its kind, its columns with their types, and its rows."""
        sizes = "character_maximum_length, numeric_precision, numeric_scale"
        described = self.rows(
            f"select table_schema || '.' || table_name, table_type, column_name, data_type, {sizes} "
            "from information_schema.columns join information_schema.tables using (table_schema, table_name) "
            f"where table_schema like '{self.schema}%' order by 1, ordinal_position"
        )
        columns = {}
        for name, *facts in described:
            columns.setdefault(name, []).append(tuple(facts))
        return {name: (own, sorted(self.rows(f"select * from {name}"), key=repr)) for name, own in columns.items()}
