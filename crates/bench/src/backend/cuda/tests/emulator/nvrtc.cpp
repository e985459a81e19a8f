// Stands in for NVRTC. Its "cubin" is source text, which driver.cpp hands to the C++ compiler.
#include <cstring>
#include <string>

extern "C" {

int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 2, 0; }
int nvrtcGetSupportedArchs(int* archs) { return archs[0] = 86, archs[1] = 90, 0; }

int nvrtcCreateProgram(std::string** program, const char* source, const char*, int, const char**,
                       const char**) {
  return *program = new std::string(source), 0;
}

int nvrtcCompileProgram(std::string*, int, const char**) { return 0; }
int nvrtcDestroyProgram(std::string** program) { return delete *program, 0; }
int nvrtcGetCUBINSize(std::string* program, std::size_t* size) {
  return *size = program->size() + 1, 0;
}
int nvrtcGetCUBIN(std::string* program, char* cubin) {
  return std::strcpy(cubin, program->c_str()), 0;
}
int nvrtcGetPTXSize(std::string*, std::size_t* size) { return *size = 0, 0; }
int nvrtcGetPTX(std::string*, char*) { return 0; }
int nvrtcGetProgramLogSize(std::string*, std::size_t* size) { return *size = 0, 0; }
int nvrtcGetProgramLog(std::string*, char*) { return 0; }
}
