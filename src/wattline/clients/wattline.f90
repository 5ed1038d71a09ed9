! Region marks for wattline. Link with wattline.h, compiled as C with -DWATTLINE_EXPORT.
module wattline
  use, intrinsic :: iso_c_binding, only: c_char, c_null_char
  implicit none
  private
  public :: wattline_begin, wattline_end, wattline_begin_process, wattline_end_process
  public :: wattline_pause, wattline_resume

  abstract interface
    subroutine named_mark(name) bind(c)
      import :: c_char
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
    subroutine plain_mark() bind(c)
    end subroutine
  end interface

  procedure(named_mark), bind(c, name="wattline_begin") :: c_begin
  procedure(named_mark), bind(c, name="wattline_end") :: c_end
  procedure(named_mark), bind(c, name="wattline_begin_process") :: c_begin_process
  procedure(named_mark), bind(c, name="wattline_end_process") :: c_end_process
  procedure(plain_mark), bind(c, name="wattline_pause") :: wattline_pause
  procedure(plain_mark), bind(c, name="wattline_resume") :: wattline_resume

contains

  subroutine wattline_begin(name)
    character(*), intent(in) :: name
    call c_begin(trim(name)//c_null_char)
  end subroutine

  subroutine wattline_end(name)
    character(*), intent(in) :: name
    call c_end(trim(name)//c_null_char)
  end subroutine

  subroutine wattline_begin_process(name)
    character(*), intent(in) :: name
    call c_begin_process(trim(name)//c_null_char)
  end subroutine

  subroutine wattline_end_process(name)
    character(*), intent(in) :: name
    call c_end_process(trim(name)//c_null_char)
  end subroutine

end module
