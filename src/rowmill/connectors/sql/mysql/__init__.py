"""MySQL and MariaDB: `mysql://USER@HOST/DATABASE`, or `mariadb://`."""
