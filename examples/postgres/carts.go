package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgxpool"
)

const schema = `CREATE TABLE IF NOT EXISTS carts (id text PRIMARY KEY, body jsonb NOT NULL, version bigint NOT NULL)`

// Cart is what a session holds. Postgres reorders and respaces its JSON.
type Cart struct {
	Items   map[string]int `json:"items"`
	Version int64          `json:"-"`
}

var errOutdated = errors.New("the cart was saved by someone else")

// carts stands for your store. It knows nothing of mcpdiag.
type carts struct {
	primary *pgxpool.Pool
	// reader is the primary, or a standby.
	reader *pgxpool.Pool
	// optimistic makes Save refuse a cart that has changed since it was loaded.
	optimistic bool
}

func (s carts) Load(ctx context.Context, id string) (*Cart, error) {
	cart := new(Cart)
	err := s.reader.QueryRow(ctx, `SELECT body, version FROM carts WHERE id = $1`, id).Scan(cart, &cart.Version)
	return cart, err
}

func (s carts) Save(ctx context.Context, id string, cart *Cart) error {
	saved, err := s.primary.Exec(ctx, `
		INSERT INTO carts VALUES ($1, $2, 1)
		ON CONFLICT (id) DO UPDATE SET body = $2, version = carts.version + 1
		WHERE carts.version = $3 OR NOT $4`, id, cart, cart.Version, s.optimistic)
	if err == nil && saved.RowsAffected() == 0 {
		return errOutdated
	}
	return err
}

func (s carts) Delete(ctx context.Context, id string) error {
	_, err := s.primary.Exec(ctx, `DELETE FROM carts WHERE id = $1`, id)
	return err
}
