package main

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/redislua/redislua/examples/shop/sale"
	"github.com/redislua/redislua/examples/shop/store"
)

const maxOrderID = 100 // bytes

// api is the shop's HTTP interface.
type api struct {
	catalog *catalog
	seller  *sale.Seller
}

func (a *api) routes(metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /products", endpoint(http.StatusOK, a.list))
	mux.Handle("POST /products", endpoint(http.StatusCreated, a.create))
	mux.Handle("GET /products/{id}", endpoint(http.StatusOK, a.product))
	mux.Handle("PUT /products/{id}", endpoint(http.StatusOK, a.update))
	mux.Handle("DELETE /products/{id}", endpoint(http.StatusOK, a.remove))
	mux.Handle("POST /products/{id}/sale", endpoint(http.StatusCreated, a.openSale))
	mux.Handle("PUT /products/{id}/orders/{order}", endpoint(http.StatusOK, a.buy))
	mux.Handle("GET /metrics", metrics)
	return mux
}

// product finds the product that the path names. Every route with an id begins
// here, so an id that does not exist reaches neither a lock nor a write.
func (a *api) product(r *http.Request) (store.Product, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return store.Product{}, err
	}
	return a.catalog.products.Get(r.Context(), id)
}

func (a *api) list(r *http.Request) (page []store.Product, err error) {
	var after int64
	if text := r.URL.Query().Get("after"); text != "" {
		if after, err = parseID(text); err != nil {
			return nil, err
		}
	}
	return a.catalog.page(r.Context(), after)
}

func (a *api) create(r *http.Request) (store.Product, error) {
	p, err := readProduct(r)
	if err != nil {
		return p, err
	}
	return a.catalog.create(r.Context(), p)
}

func (a *api) update(r *http.Request) (store.Product, error) {
	old, err := a.product(r)
	if err != nil {
		return old, err
	}
	p, err := readProduct(r)
	if err != nil {
		return p, err
	}
	p.ID = old.ID
	return p, a.catalog.update(r.Context(), p)
}

func (a *api) remove(r *http.Request) (store.Product, error) {
	p, err := a.product(r)
	if err != nil {
		return p, err
	}
	return p, a.catalog.remove(r.Context(), p.ID)
}

type offer struct {
	Items int `json:"items"`
}

func (a *api) openSale(r *http.Request) (offer, error) {
	p, err := a.product(r)
	if err != nil {
		return offer{}, err
	}
	o, err := readJSON[offer](r)
	if err != nil {
		return o, err
	}
	if o.Items < 1 {
		return o, fmt.Errorf("%w: a sale needs at least one item", errBadRequest)
	}
	return o, a.seller.DB.OpenSale(r.Context(), p.ID, o.Items, sale.Segments)
}

func (a *api) buy(r *http.Request) (store.Order, error) {
	p, err := a.product(r)
	if err != nil {
		return store.Order{}, err
	}
	orderID := r.PathValue("order")
	if len(orderID) > maxOrderID {
		return store.Order{}, fmt.Errorf("%w: an order id has at most %d bytes", errBadRequest, maxOrderID)
	}
	return a.seller.Buy(r.Context(), p.ID, orderID)
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: %q is not an id", errBadRequest, text)
	}
	return id, nil
}

func readProduct(r *http.Request) (store.Product, error) {
	p, err := readJSON[store.Product](r)
	if err == nil && (p.Name == "" || p.Cents < 0) {
		err = fmt.Errorf("%w: a product needs a name, and a price that is not negative", errBadRequest)
	}
	return p, err
}
