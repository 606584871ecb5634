"""Sells product 1 through SQLAlchemy's ORM, one update to a transaction, and prints how many units were committed."""
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import Column, DateTime, Integer, create_engine, func, update
from sqlalchemy.engine import URL
from sqlalchemy.orm import Session, declarative_base

CLIENTS, TURNS = 8, 50
Base = declarative_base()


class Product(Base):
    __tablename__ = "products"
    id = Column(Integer, primary_key=True)
    stock = Column(Integer)
    updated_at = Column(DateTime, onupdate=func.now())


host, port, user, schema, isolation = sys.argv[1:]
url = URL.create("mysql+pymysql", user, os.environ["SHOP_PASSWORD"], host, int(port), schema)
engine = create_engine(url, isolation_level=isolation, pool_size=CLIENTS, pool_pre_ping=True, future=True)
take = update(Product).where(Product.id == 1, Product.stock >= 1).values(stock=Product.stock - 1)


def sell(_):
    sold = 0
    for turn in range(1, TURNS + 1):
        with Session(engine) as session:
            assert session.execute(take.execution_options(synchronize_session=False)).rowcount == 1
            if turn % 10 != 0:  # otherwise closing the session rolls back
                session.commit()
                sold += 1
    return sold


with ThreadPoolExecutor(CLIENTS) as pool:
    print(sum(pool.map(sell, range(CLIENTS))))
