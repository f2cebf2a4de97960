package redistest

// ExampleAddr is the address of the server of Each, for Example functions that
// make their own client. It panics if there is no server.
func ExampleAddr() string {
	d, err := shared()
	if err != nil {
		panic(err)
	}
	return d.Addrs()[0]
}
