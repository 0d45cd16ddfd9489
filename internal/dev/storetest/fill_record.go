package storetest

import (
	"fmt"
	"reflect"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// Nasty is text that would end a quoted string, a parameter or a TSV field.
const Nasty = "a'b\"c\\d\te\nf{g:String}?$1\\N -- ;\x00é"

// Fill gives each field of a record a value of its own, with times just after at.
// So a field that is added to the record but not to its encodings fails a round trip.
func Fill(pointer any, at time.Time) { fill(reflect.ValueOf(pointer).Elem(), at, new(0)) }

func fill(v reflect.Value, at time.Time, n *int) {
	*n++
	switch value := v.Addr().Interface().(type) {
	case *time.Time:
		*value = at.Add(time.Duration(*n) * time.Microsecond)
		return
	case *record.Flag:
		*value = record.FlagOf(*n%2 == 0)
		return
	case **record.Toolset:
		*value, _ = store.ParseToolset(`{"definitions":[{"server":"s","tool":"t","source":"x","text":"{\"name\":\"t\"}","digest":"d"}]}`)
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), at, n)
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		for i := range v.Len() {
			fill(v.Index(i), at, n)
		}
	case reflect.String:
		v.SetString(fmt.Sprint(Nasty, *n))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*n % 100).Convert(v.Type()))
	}
}
