package getorlock

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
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

// implements reports whether a pointer to the type has one of the interfaces.
func implements(t reflect.Type, interfaces ...reflect.Type) bool {
	return slices.ContainsFunc(interfaces, reflect.PointerTo(t).Implements)
}

func pointedTo(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// eclipsed names the fields that are left out if a struct gets one of the interfaces
// from a field that it embeds, or returns "". Reflection cannot tell whether the
// struct has overridden the method.
func eclipsed(t reflect.Type, fieldsOf func(reflect.Type) iter.Seq[reflect.StructField], interfaces ...reflect.Type) string {
	if t.Kind() != reflect.Struct {
		return ""
	}
	fields := slices.Collect(fieldsOf(t))
	for _, field := range fields {
		switch inner := pointedTo(field.Type); {
		case !field.Anonymous || inner == t || !implements(inner, interfaces...):
		case len(fields) > 1:
			return fmt.Sprintf("the fields of %v beside the embedded %s", t, field.Name)
		default:
			return eclipsed(inner, fieldsOf, interfaces...)
		}
	}
	return ""
}
