package getorlock

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"time"
)

// flat reports whether assigning a value of the type copies all that can be changed in it.
func flat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.UnsafePointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Chan, reflect.Func:
		return false
	case reflect.Array:
		return flat(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !flat(field.Type) {
				return t == reflect.TypeFor[time.Time]()
			}
		}
	}
	return true
}

// lostInJSON names a part of the type that would not survive encoding/json, or returns "".
func lostInJSON(t reflect.Type, seen map[reflect.Type]bool) string {
	pointer := reflect.PointerTo(t)
	if seen[t] || pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return ""
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return fmt.Sprintf("the %v", t)
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return fmt.Sprintf("the %v", t)
		}
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return lostInJSON(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("json") == "-" || field.Name == "_" {
				continue
			}
			if promoted := field.Anonymous && field.Type.Kind() == reflect.Struct; !field.IsExported() && !promoted {
				return fmt.Sprintf("the unexported field %s of %v", field.Name, t)
			}
			if part := lostInJSON(field.Type, seen); part != "" {
				return part
			}
		}
	}
	return ""
}
