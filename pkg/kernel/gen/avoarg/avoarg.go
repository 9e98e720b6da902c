// Package avoarg reaches a kernel's arguments, for the generators that use avo.
package avoarg

import (
	"log"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Argument loads an argument into a register.
func Argument(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

// Slot addresses an argument where it lies, which saves a register.
func Slot(name string) operand.Mem {
	component, err := build.Param(name).Resolve()
	if err != nil {
		log.Fatal(err)
	}
	return component.Addr
}

// CopyOf moves a value into a new register.
func CopyOf(from operand.Op) reg.GPVirtual {
	r := build.GP64()
	build.MOVQ(from, r)
	return r
}
