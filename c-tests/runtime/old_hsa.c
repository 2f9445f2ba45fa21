// The simulator, but with the loader of a ROCm that is too old for the program's image.
enum { HSA_STATUS_ERROR_INVALID_CODE_OBJECT = 0x1010 };

int hsa_executable_load_agent_code_object(void) { return HSA_STATUS_ERROR_INVALID_CODE_OBJECT; }
